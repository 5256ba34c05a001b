"""Compiled code: arrays in, arrays out.

How a matrix is scored
----------------------
A row's score depends on its nearest *friends* (same class) and *foes* (other classes) in other
folds. Counts must equal those of a plain float64 computation of M(a − b), yet almost no row needs
that precision. So each row is decided at the lowest precision that can prove the answer:

1. **int16.** The rows are centred, projected in float32 (`projection`) and rounded to 16-bit codes
   (`rounding`). A processor multiplies those twice as fast as float32, and exactly. `screen`
   measures the codes in register tiles, and `rounding` bounds how far the true distances can be
   from what it finds. If no distances within those bounds could change a row's score, that is its
   verdict (`verdicts`). This decides about 99 rows in 100.
2. **float32.** For a doubtful row, `search` walks a tree of boxes (`boxes`) and gathers the rows
   that could be among its nearest. Differences are taken before squaring, so offsets do no harm.
3. **float64.** If more than k remain, M(a − b) ranks them, and ties count against the row.

Bounds are per row, and outliers do not set the scale of the codes, so one wild row does not make
the others doubtful. Awkward data costs time, never correctness.

There are two scans. `scan_pairs` measures each pair once, for both its rows, and keeps only the
nearest friend and foe; rows are sorted by class (`layout`), so it needs no branch. `scan_near`
keeps lists of any length, and skips the boxes that are out of reach; rows of a class are sorted by
place to make those small. Under 1-NN a short trial picks the cheaper for each matrix.

`stages` strings this together for one matrix, and `scoring` shares matrices, or the rows of a large
one, among `threads`. No step depends on how work is split or on an earlier matrix, so scores are
the same to the bit for any thread count and in any batch. Memory is linear in rows.

`neighbours` uses steps 2 and 3 for predictions, `gpu` runs step 1 on tensor cores, and `vector` and
`tiles` are the explicit vector code under all of it.
"""

"""The nearest neighbours of every row under many matrices, and of new rows under one.

How a matrix is scored
----------------------
A row's verdict depends on its nearest *friends* (same class) and *foes* (other classes) in other
folds. It must equal that of a plain float64 computation of M(a − b), yet almost no row needs that
precision. So each row is decided at the lowest precision that can prove the answer:

1. **int16.** The rows are centred, projected in float32 (`projection`) and rounded to 16-bit codes
   (`quantisation`). A processor multiplies those twice as fast as float32, and exactly. `screen`
   measures the codes in register tiles, and `quantisation` bounds how far the true distances can
   be from what it finds. If no distances within those bounds could change a row's verdict, that is
   it (`verdicts`, `judging`). This decides about 99 rows in 100.
2. **float32.** For a doubtful row (`settling`), `exact` walks a tree of `boxes` and gathers the
   rows that could be among its nearest. Differences come before squares, so offsets do no harm.
3. **float64.** If their order could still change the verdict, M(a − b) ranks them, and tied rows
   share the last votes.

Bounds are per row, and outliers do not set the scale of the codes, so one wild row does not make
the others doubtful. Rows whose sizes span decades are coded by their directions. Awkward data
costs time, never correctness.

There are four scans, three of them in `screen`:

- `scan_closest` measures each pair once, for both its rows, and keeps only the nearest friend and
  foe, or the nearest row of each class. Rows are sorted by class (`panels`), so it needs no branch.
- `scan_lists` also measures each pair once, but keeps lists of any length.
- `scan_near` keeps the same lists a panel at a time, and skips the boxes that are out of reach.
  Rows of a class are sorted by place to make those small. A short trial tells whether it pays.
- A `sweep` takes the place of the first two on long tables. It turns the points to their principal
  axes (`rotation`), and rules out most pairs by the leading ones, in `coarse` bytes if it can.

Twins would tie by the thousand, so `panels` merges them into one row that knows how many it stands
for in each fold. Where the zero columns of a matrix make twins, `scoring` does the same for the
other columns.

`stages` strings this together for one matrix, and `scoring` shares matrices, or the rows of a large
one, among threads. No step depends on how work is split or on an earlier matrix, so scores are the
same to the bit for any thread count and in any batch. Memory is linear in rows.

`neighbours` and `queries` use steps 2 and 3 for predictions, and `gpu` runs step 1 on tensor cores.

References
----------
.. [1] J. H. Friedman, J. L. Bentley and R. A. Finkel, "An algorithm for finding best matches in
   logarithmic expected time", ACM Transactions on Mathematical Software 3(3), 1977.
.. [2] N. J. Higham, "Accuracy and Stability of Numerical Algorithms", 2002, chapter 3, for the
   error of a rounded sum of products.
"""

import contextlib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deap_metric.errors import InputError
from deap_metric.summaries import (
    Term,
    make_vocabulary,
    query,
    read_vocabulary,
    summarize,
    write_vocabulary,
)
from deap_metric.summaries.vocabulary.files import parse_toml
from deap_metric.summaries.vocabulary.xfl import parse_xfl

SAMPLE = Path(__file__).parent.joinpath("saved", "vocabulary-v1.toml")
XFL = """// Diseño de un horno {
operatorset soft { and xfl.prod(); or xfl.sum(); defuz xfl.Gamma(2); }
operatorset hard { and xfl.drastic_prod(); }
type Heat [700,1e3;256] {
  cool xfl.trapezoid(699,700,750,850);
  hot xfl.slope(850, 0.01); /* ends
  at 950 */
}
type Oven extends Heat { hot xfl.singleton(1000); typed xfl.bell(800,50); }
type Unit {
  t[] xfl.triangular(0.25,.5); s[] xfl.sh_triangular(0.2,0.4,0.6); r[] xfl.rectangular(0.5);
  t0 t[0]; t2 t[2]; t3 t[3]; s0 s[0]; s1 s[1]; s2 s[2]; r1 r[1];
}
rulebase type_a (Heat x : Oven y) using soft { if(x == cool & x != hot) -> y = hot; // }
}
crisp add xfl.add2();
system (Heat x : Oven y) { type_a(x : y); }
"""


def test_a_saved_vocabulary_gives_the_same_summary(steels, tmp_path):
    steels = steels.rename(columns={"heat": 'año "°C"'})
    write_vocabulary(make_vocabulary(steels, 5), tmp_path / "words.toml")
    words = read_vocabulary(tmp_path / "words.toml")
    assert words == make_vocabulary(steels, 5)
    assert str(summarize(steels, "stress", vocabulary=words)) == str(
        summarize(steels, "stress", terms=5)
    )


def test_the_first_format_still_opens(steels):
    words = read_vocabulary(SAMPLE)
    assert (words.t_norm, words.s_norm, words.threshold) == ("prod", "sum", 0.2)
    assert words.quantifiers["about 5"].absolute
    m = query(steels, "heat is cool", "alloy is any", vocabulary=words)[0].measures
    assert (m.support, m.imprecision) == (1, 0.5)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
def test_xfl_gives_types_families_and_operators(tmp_path, encoding):
    path = tmp_path / "oven.XFL"
    path.write_text(XFL, encoding, newline="\r\n")
    words = read_vocabulary(path)
    assert (words.t_norm, words.s_norm) == ("prod", "sum")
    assert read_vocabulary(path, "hard").t_norm == "drastic_prod"
    oven, unit = words.variables["Oven"], words.variables["Unit"]
    assert (oven.domain, unit.domain) == ((700, 1000), (0, 1))
    assert oven.terms == {
        "cool": Term("trapezoid", 699, 700, 750, 850),
        "hot": Term("singleton", 1000),
        "typed": Term("bell", 800, 50),
    }
    assert {
        label: term([0, 0.3, 0.75]).round(2).tolist() for label, term in unit.terms.items()
    } == {
        "t0": [1, 0, 0],
        "t2": [0, 0.2, 0.5],
        "t3": [0, 0, 0.5],
        "s0": [1, 0.5, 0],
        "s1": [0, 0.5, 0],
        "s2": [0, 0, 1],
        "r1": [0, 0, 1],
    }


def test_xfl_types_must_be_assigned_to_columns(steels):
    with pytest.raises(InputError, match="assign"):
        summarize(steels, "stress", vocabulary=parse_xfl(XFL))
    found = summarize(steels, "stress", vocabulary=parse_xfl(XFL).assign({"heat": "Heat"}))
    assert {"heat": "hot"} in list(found.to_frame()["filter"])


def test_a_type_of_quantifiers_replaces_the_defaults():
    words = parse_xfl("type quantifier { almost_all xfl.slope(0.8, 10); }")
    assert (list(words.quantifiers), words.variables) == (["almost all"], {})


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("750,850);", "750,850)", "line 6: did not expect"),
        ("699,700", "701,700", "line 5: trapezoid"),
        ("xfl.slope", "xfl.slop", 'line 6: There is no shape "slop"'),
        ("extends Heat", "extends heat", "line 9: There is no earlier type"),
        ("t[3]", "t[4]", r"line 12: t\[4\] does not exist"),
        ("xfl.prod", "xfl.max", "line 2: There is no operator"),
        ("type Unit", "type Heat", "line 10: Heat is defined twice"),
        ("[700,1e3", "[700,1", "line 4: The range"),
        ("y); }\n", "y);", "line 17: did not expect the end"),
    ],
)
def test_an_xfl_error_gives_its_line(tmp_path, old, new, message):
    (tmp_path / "bad.xfl").write_text(XFL.replace(old, new), "utf-8")
    with pytest.raises(InputError, match=f"bad.xfl, {message}"):
        read_vocabulary(tmp_path / "bad.xfl")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"version = 2", "Upgrade"),
        (b'tnorm = "min"', 'Did you mean "t_norm"'),
        (b"\n[terms", "not valid TOML"),
        (b'[terms.heat]\nlow = "falling(2, 1)"', "terms: heat: low: falling"),
        (b"[ranges]\nheat = [1]", "ranges: heat: expected"),
        (bytes(range(256)) * 9, "not text"),
        (b" " * 5_000_000, "4 MB"),
        (b"a." * 20_000 + b"a = 1", "so many dots"),
    ],
    ids=range(8),
)
def test_a_toml_error_gives_its_key(tmp_path, content, message):
    (tmp_path / "bad.toml").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_vocabulary(tmp_path / "bad.toml")


@settings(derandomize=True, max_examples=400, deadline=None)
@given(
    st.sampled_from([(parse_xfl, XFL), (parse_toml, SAMPLE.read_text("utf-8"))]),
    st.floats(0, 1),
    st.integers(0, 12),
    st.sampled_from(["", "1e999", "true", *'{}[]();,"\n=0-.']),
)
def test_a_damaged_file_is_usable_or_refused(sample, where, length, insert):
    parse, text = sample
    start = int(where * len(text))
    with contextlib.suppress(InputError):
        for variable in parse(text[:start] + insert + text[start + length :]).variables.values():
            assert all(0 <= term([0.5])[0] <= 1 for term in variable.terms.values())


def test_what_a_summary_cannot_use_of_an_xfl_file_is_skipped():
    words = parse_xfl(
        """
        operatorset first { and xfl.larsen(); imp xfl.zadeh(); }
        operatorset second { and xfl.mamdani(); }
        operatorset odd { and mine.hamacher(0.5); or xfl.nothing(); }
        type Empty [0,9] { }
        type Out [0,9] { line xfl.parametric(1,2,3); }
        type Smooth [0,9] { f[] xfl.spline(3,6); low f[0]; high xfl.slope(5,1); x mine.wave(1); }
        type Child extends Empty { low xfl.triangle(-1,0,9); }
        """
    )
    assert words.t_norm == "prod"
    assert {name: list(one.terms) for name, one in words.variables.items()} == {
        "Smooth": ["high"],
        "Child": ["low"],
    }
    assert words.variables["Child"].domain == (0, 9)
    assert words.skipped["Smooth"].endswith("low (spline), x (wave).")
    with pytest.raises(InputError, match=r"line \(parametric\)"):
        words.assign({"heat": "Out"})
    assert parse_xfl("operatorset a { and xfl.mamdani(); }", base=words).t_norm == "min"

import pandas as pd
import pytest

from deap_metric.errors import InputError
from deap_metric.summaries import Quantifier, Term, Variable, Vocabulary, query, summarize
from deap_metric.summaries.results import language
from deap_metric.summaries.results.language import Language


@pytest.mark.parametrize(
    ("quantifier", "subject", "start"),
    [
        ("most", "ensayos", "La mayoría de los ensayos"),
        ("few", "muestras", "Pocas de las muestras"),
        ("some", "aceros", "Algunos de los aceros"),
        ("almost all", "aleaciones", "Casi todas las aleaciones"),
        ("almost all", "las pacientes", "Casi todas las pacientes"),
        ("about half", None, "Cerca de la mitad de las filas"),
    ],
)
def test_a_spanish_quantifier_agrees_with_the_subject(steels, quantifier, subject, start):
    labels = {"heat": "temperatura (K)", "hours": "horas", "stress": ("esfuerzo", "MPa")}
    where = "heat is high and hours is medium"
    words = {"language": "es", "subject": subject, "labels": labels}
    (found,) = query(steels, "stress is low", where, quantifier, **words)
    assert found.text == f"{start} con temperatura alta y horas medias tienen esfuerzo bajo."
    assert found.ranges["temperatura alta"].endswith(" K")


@pytest.mark.parametrize(
    "phrase",
    [
        *("presión alta", "densidad alta", "tiempo de rotura alto", "días altos", "clima alto"),
        *("ingresos altos", "dosis alta", "agua alta", "tensión_MPa alta", "Cr alto"),
        *("edad alta", "pendientes altas", "magma alto"),
    ],
)
def test_a_spanish_term_agrees_with_its_column(phrase):
    spanish, (noun, _, term) = Language("es"), phrase.rpartition(" ")
    assert spanish.term("high", spanish.noun(noun)[1]) == term


def test_spanish_conjunctions_change_before_their_own_sound():
    join = Language("es").join
    assert [join(["a", word]) for word in ("índice", "hierro")] == ["a e índice", "a y hierro"]
    assert join(["a", "oxígeno"], "or") == "a u oxígeno"


@pytest.mark.parametrize("most", ["la mayoría", "Mayoria", "la_mayoria"])
def test_a_spanish_vocabulary_gives_a_wholly_spanish_summary(steels, most):
    heat = Variable({"bajo": Term("falling", 780, 820), "templada": Term("rising", 780, 820)})
    words = Vocabulary({"temperatura": heat}, {most: Quantifier(Term("rising", 0.3, 0.8))})
    frame = steels.rename(columns={"heat": "temperatura", "stress": "tensión"}).assign(k=1)
    frame = frame[["temperatura", "tensión", "k"]]
    summary = summarize(frame, "tensión", vocabulary=words, language="es", subject="ensayos")
    text = "La mayoría de los ensayos con temperatura baja tienen tensión alta."
    assert summary[0].text == text
    assert not {"of", "the", "rows", "to", "Truth", "value"} & set(str(summary).split())
    assert '<html lang="es">' in summary.to_html()


def test_every_built_in_language_has_every_text():
    english = language._built_in("en")
    for code in language.LANGUAGES:
        data = language._own(language._FOLDER / f"{code}.toml")
        assert data == language._built_in(code)
        assert data["text"].keys() == english["text"].keys()


def test_a_user_adds_a_language_in_a_file(tmp_path):
    (tmp_path / "it.toml").write_text(
        """
        subject = "righe"
        [rules]
        form = [["a$", "f"], ["", "m"]]
        [terms]
        high = { m = "alto", f = "alta" }
        [quantifiers]
        most = "la maggior parte delle"
        [text]
        sentence = "{quantifier} {subject} ha {summarizer}."
        predicate = "{column} {term}"
        """
    )
    frame = pd.DataFrame({"massa": range(9)})
    (found,) = query(frame, "massa is high", None, "most", language=tmp_path / "it.toml")
    assert found.text == "La maggior parte delle righe ha massa alta."


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('[text]\nsentence = "{sujet}"', "text.sentence: There is no placeholder"),
        ('[text]\nsentense = "x"', 'Did you mean "sentence"'),
        ('[rules]\nform = [["(", "m"]]', "unterminated"),
        ("[terms]\nhigh = 3", "terms.high: expected a text"),
        ("text = 1", "wrong kind"),
        ("[text", "Follow en.toml"),
    ],
)
def test_a_mistake_in_a_language_file_is_refused_at_once(steels, tmp_path, content, message):
    (tmp_path / "own.toml").write_text(content)
    with pytest.raises(InputError, match=message):
        summarize(steels, "stress", language=tmp_path / "own.toml", callback=pytest.fail)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ({"language": "fr"}, '"en", "es"'),
        ({"labels": {"haet": "x"}}, 'Did you mean "heat"'),
        ({"labels": {"heat": ""}}, "Give a name"),
        ({"labels": ["heat"]}, "Give a dict"),
    ],
)
def test_bad_wording_says_what_to_change(steels, words, message):
    with pytest.raises(InputError, match=message):
        summarize(steels, "stress", **words)

import itertools
import pickle
import random

import numpy as np
import pandas as pd
import pytest
from deap import algorithms, tools

from deap_metric.errors import InputError
from deap_metric.summaries import (
    Vocabulary,
    make_fitness,
    make_toolbox,
    query,
    summarize,
)
from deap_metric.summaries.search import methods, scoring
from deap_metric.summaries.search.selection import SAME_ROWS


def claims(summary):
    frame = summary.to_frame()
    return list(zip(frame["filter"], frame["summarizer"], strict=True))


def planted(seed, length, rows=1500, noise=30):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.random((rows, length + noise))).add_prefix("x")
    obeys = (frame.iloc[:, :length] > 2 / 3).all(axis=1)
    frame["y"] = np.where(obeys, rng.uniform(0.8, 1, rows), rng.random(rows))
    return frame, (dict.fromkeys(frame.columns[:length], "high"), {"y": "high"})


def test_the_summary_tells_the_real_effects_and_no_others(steels):
    summary = summarize(steels, "stress")
    assert ({"heat": "low"}, {"stress": "high"}) in claims(summary)
    assert ({"hours": "high", "alloy": "brittle"}, {"stress": "low"}) in claims(summary)
    assert not any("noise" in statement.text for statement in summary)
    assert all(s.measures.truth >= 0.6 and s.p_value <= 0.05 for s in summary)
    rows = [summary.table.membership(statement.filter) for statement in summary]
    for a, b in itertools.combinations(rows, 2):
        assert np.minimum(a, b).sum() / np.maximum(a, b).sum() < SAME_ROWS


@pytest.mark.parametrize("length", [1, 2, 3])
def test_a_planted_rule_is_found_among_noise(length):
    tables = [planted(seed, length) for seed in range(10)]
    assert sum(rule in claims(summarize(frame, "y")) for frame, rule in tables) >= 9


def test_a_space_too_large_to_enumerate_still_yields_the_rule(monkeypatch):
    monkeypatch.setattr(methods, "_SMALL_WORK", 1e8)
    monkeypatch.setattr(methods, "_DEFAULT_WORK", 1e7)
    frame, rule = planted(0, 3)
    summary = summarize(frame, "y", random_state=0)
    assert summary.method == "hybrid"
    assert len(summary.logbook) < 20
    assert summary.scored < summary.possible / 10
    assert rule in claims(summary)


@pytest.mark.parametrize("kind", ["number", "rare class", "tiny"])
def test_noise_yields_nothing(steels, kind):
    def noise(rng):
        frame = steels.head(25) if kind == "tiny" else steels
        values = rng.random(len(frame))
        return frame.assign(stress=values < 0.03 if kind == "rare class" else values)

    summaries = [summarize(noise(np.random.default_rng(seed)), "stress") for seed in range(20)]
    assert sum(map(bool, summaries)) <= 2
    assert "No sentence is confirmed" in str(min(summaries, key=len))


def test_without_confirmation_noise_has_sentences_marked_as_such(steels):
    shuffled = steels.assign(stress=steels.stress.sample(frac=1, random_state=0).to_numpy())
    assert str(summarize(shuffled, "stress", confirm=False)).count("Not confirmed.") == 12


def test_groups_keep_repeated_rows_from_passing_for_evidence():
    def batches(seed):
        rng = np.random.default_rng(seed)
        frame = pd.DataFrame(rng.normal(size=(60, 6)), columns=[*"abcde", "y"])
        frame = frame.loc[frame.index.repeat(rng.integers(2, 40, 60))]
        return frame.assign(heat=rng.normal(size=len(frame)))

    assert summarize(batches(0).assign(test=lambda rows: range(len(rows))), "y", groups="test")
    assert not summarize(batches(0).sample(frac=1, random_state=0), "y")
    assert sum(bool(summarize(batches(seed), "y", groups=["a", "b"])) for seed in range(20)) <= 2
    real = batches(0).eval("y = 2 * a + heat")
    found = claims(summarize(real, "y", groups="a"))
    assert ({"a": "high"}, {"y": "high"}) in found
    assert any("heat" in where for where, _ in found)


def test_which_cells_are_missing_is_no_evidence_about_their_values():
    frame = pd.DataFrame(np.random.default_rng(0).random((2000, 3)), columns=["a", "b", "y"])
    frame.loc[frame.y < 0.6, "a"] = np.nan
    assert not summarize(frame, "y")


def test_rows_without_a_target_change_no_share(steels):
    words = summarize(steels, "stress").vocabulary
    padded = pd.concat([steels, steels.nlargest(200, "heat").assign(stress=np.nan)])
    plain, gapped = (summarize(frame, "stress", vocabulary=words) for frame in (steels, padded))
    assert [s.text for s in gapped] == [s.text for s in plain]
    assert gapped.to_frame().share.tolist() == pytest.approx(plain.to_frame().share.tolist())
    assert "200 rows with no stress" in str(gapped)


def test_a_rare_category_is_described_and_row_numbers_are_not(steels):
    rng = np.random.default_rng(0)
    frame = pd.concat([steels] * 5).drop(columns="stress")
    frame["fate"] = np.where(rng.random(3000) < 0.002 + 0.08 * (frame.heat > 900), "burst", "held")
    summary = summarize(frame.sort_values("fate").assign(row=range(3000)), "fate")
    assert ({"heat": "high"}, {"fate": "burst"}) in claims(summary)
    assert "Left out: row (row numbers)." in summary.notes


def test_names_that_give_the_class_away_are_left_out(steels):
    steels = steels.sort_values("stress")
    weak = steels.pop("stress") < 200
    frame = steels.assign(batch=[f"melt-{row // 6}" for row in range(len(weak))], weak=weak)
    assert "Left out: batch (subjects)." in summarize(frame, "weak").notes
    assert "batch" in summarize(frame, "weak", categorical="batch").vocabulary.variables


def test_any_column_or_several_may_be_summarised(steels):
    free = summarize(steels)
    assert {"heat", "stress"} in [set(statement.columns) for statement in free]
    assert all(where.keys().isdisjoint(what) for where, what in claims(free))
    joint = summarize(steels, ["stress", "heat"])
    assert {tuple(what) for _, what in claims(joint)} == {("stress", "heat")}


@pytest.mark.parametrize("target", ["stress", None])
def test_the_count_of_sentences_is_right(steels, target):
    summary = summarize(steels[["heat", "alloy", "stress"]], target, min_support=0)
    pairs = (3 + 2 + 6) * 3 if target else 2 * (6 + 9 + 6) + 3 * 18
    assert summary.scored == summary.possible == 5 * pairs


@pytest.mark.parametrize("t_norm", ["min", "prod", "bounded_prod", "drastic_prod"])
def test_the_kernel_s_shares_are_those_of_the_measures(steels, t_norm):
    steels.iloc[::7, 0] = steels.iloc[::5, -1] = np.nan
    words = Vocabulary(t_norm=t_norm)
    scorer = make_fitness(steels, vocabulary=words, confirm=False, max_predicates=2).scorer
    scorer.score_all(2)
    for sentence in random.Random(0).sample(sorted(scorer.scores), 15):
        where, what = scorer.space.conditions(sentence)
        m = query(steels, what, where, vocabulary=words)[0].measures
        assert scorer.scores[sentence][1:] == pytest.approx((m.share, m.support), abs=1e-5)


def test_pruning_loses_no_sentence(steels):
    pruned, whole = (make_fitness(steels, "stress", min_support=0.1).scorer for _ in range(2))
    pruned.score_all(3)
    filters = [()]
    for _ in range(3):
        filters = {longer for one in filters for longer in whole.space.extensions(one)}
        whole.sentences(filters)
    assert pruned.scores == whole.scores
    assert pruned.scored < whole.scored == whole.space.possible


def test_the_hybrid_scores_nothing_twice_and_nears_the_reference(steels, monkeypatch):
    reference = summarize(steels, "stress", max_predicates=4)
    seen, sums = [], scoring.joint_sums

    def spy(lines, filters, *rest):
        seen.extend(map(tuple, filters.tolist()))
        return sums(lines, filters, *rest)

    monkeypatch.setattr(scoring, "joint_sums", spy)
    settings = {"max_predicates": 4, "generations": 60, "random_state": 0}
    hybrid = summarize(steels, "stress", method="hybrid", **settings)
    assert len(set(seen)) == len(seen) == hybrid.scored / 15
    assert hybrid.fitness >= 0.98 * reference.fitness
    plain = summarize(steels, "stress", method="plain", **settings)
    assert hybrid.logbook[-1]["best"] > plain.logbook[-1]["best"]


def test_threads_and_interruptions_do_not_change_the_result(steels, tmp_path, monkeypatch):
    monkeypatch.setattr(scoring, "_CELL_WORK", 1e5)
    settings = {"method": "hybrid", "generations": 12, "random_state": 3}
    whole = summarize(steels, "stress", n_jobs=1, **settings)
    settings |= {"checkpoint": tmp_path / "run.json", "n_jobs": 3}
    summarize(steels, "stress", callback=lambda run: run.generation == 4, **settings)
    resumed = summarize(steels, "stress", **settings)
    assert resumed.to_dict() == whole.to_dict()
    assert resumed.logbook.select("avg") == whole.logbook.select("avg")
    with pytest.raises(InputError, match="other data"):
        summarize(steels.iloc[1:], "stress", **settings)


@pytest.mark.parametrize(
    ("loop", "sizes"),
    [
        (algorithms.eaSimple, ()),
        (algorithms.eaMuPlusLambda, (8, 12)),
        (algorithms.eaMuCommaLambda, (8, 12)),
    ],
)
def test_stock_loops_evolve_summaries_reproducibly(steels, loop, sizes):
    toolbox = make_toolbox(make_fitness(steels, "stress"))

    def run():
        random.seed(0)
        best, first = tools.HallOfFame(1), toolbox.population(n=8)
        start = max(map(toolbox.evaluate, first))
        loop(first, toolbox, *sizes, cxpb=0.5, mutpb=0.5, ngen=8, halloffame=best, verbose=False)
        assert best[0].fitness.values == toolbox.evaluate(best[0]) > start
        return best[0]

    best = run()
    assert run() == best
    assert pickle.loads(pickle.dumps(best)).fitness == best.fitness
    assert "heat" in str(toolbox.describe(best))


def test_cleaning_replaces_repeats_and_improvement_finds_a_better_neighbour(steels):
    random.seed(0)
    fitness = make_fitness(steels, "stress", size=4)
    toolbox = make_toolbox(fitness)
    individual = toolbox.individual()
    individual[:] = [min(fitness.scorer.scores, key=fitness.scorer.scores.get)] * 4
    for operator in (toolbox.clean, toolbox.improve):
        changed = toolbox.clone(individual)
        for _ in range(5):
            operator(changed)
        assert fitness(changed) > fitness(individual)
        assert len(set(changed)) > 1


@pytest.mark.parametrize("method", ["auto", "hybrid"])
@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda frame: frame.head(1), "too few rows"),
        (lambda frame: frame[["stress"]], "too few rows or columns"),
        (lambda frame: frame.assign(stress=3), "stress never varies"),
    ],
)
def test_a_table_with_nothing_to_say_says_why(steels, method, change, reason):
    summary = summarize(change(steels), "stress", method=method, generations=2)
    assert reason in str(summary)
    assert summary.to_frame().empty


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"target": "stres"}, 'Did you mean "stress"'),
        ({"target": "void"}, "has no values"),
        ({"groups": "void"}, "one group"),
        ({"method": "hibrid"}, 'Did you mean "hybrid"'),
        ({"terms": 8}, "terms is 8"),
        ({"vocabulary": "words.toml"}, "read_vocabulary"),
    ],
)
def test_a_bad_setting_says_what_to_change(steels, arguments, message):
    with pytest.raises(InputError, match=message):
        summarize(steels.assign(void=np.nan), **arguments)


def test_a_hopeless_enumeration_is_refused():
    with pytest.raises(InputError, match="too long"):
        summarize(planted(0, 1)[0], "y", method="exhaustive", max_predicates=8)


def test_where_gives_the_summary_of_those_rows_and_says_so(steels):
    summary = summarize(steels, "stress", where="hours > 200", subject="tests")
    alone = summarize(steels[steels.hours > 200], "stress")
    assert claims(summary) == claims(alone)
    assert summary.to_frame().share.tolist() == alone.to_frame().share.tolist()
    assert all("tests with hours > 200" in statement.text for statement in summary)
    assert f"are described: {len(alone.table)} of 600." in summary.notes[0]


@pytest.mark.parametrize(
    ("where", "message"), [("heat > 5000", "no row meets"), ("heat is ?", "name a term")]
)
def test_a_restriction_must_pick_some_rows(steels, where, message):
    with pytest.raises(InputError, match=message):
        summarize(steels, "stress", where=where)


@pytest.mark.parametrize(
    ("target", "summarizer"),
    [
        ("fate is burst", {"fate": "burst"}),
        ({"fate": "burst"}, {"fate": "burst"}),
        ("stress < 150", {"stress": "< 150"}),
    ],
)
def test_a_target_may_be_one_outcome(steels, target, summarizer):
    if "fate" in summarizer:
        steels["fate"] = np.where(steels.pop("stress") < 150, "burst", "held")
    found = claims(summarize(steels, target))
    assert ({"heat": "high"}, summarizer) in found
    assert all(what == summarizer for _, what in found)


def test_an_outcome_that_no_row_has_is_named(steels):
    assert "no row has stress > 5000." in str(summarize(steels, "stress > 5000"))


@pytest.mark.parametrize("weights", [(0.2,) * 5, (0, 0, 1, 0, 0), (0.1, 0.9, 0, 0, 0)])
def test_ranking_by_total_picks_the_greatest_total(steels, weights):
    options = {"weights": weights, "vocabulary": Vocabulary(t_norm="bounded_prod")}
    scorer = make_fitness(steels, "stress", **options).scorer
    scorer.score_all(3)
    totals = []
    for sentence in scorer.scores:
        where, what = scorer.space.conditions(sentence)
        name = scorer.space.quantifiers[sentence.quantifier]
        totals.append(query(steels, what, where, name, **options)[0].measures.total)
    found = summarize(steels, "stress", rank_by="total", **options).to_frame()
    assert found.total[0] == pytest.approx(max(totals))
    assert found.total.is_monotonic_decreasing
    assert found.goodness.tolist() == pytest.approx(found.total.tolist(), abs=1e-4)


@pytest.mark.parametrize("method", ["auto", "exhaustive", "hybrid"])
def test_any_search_can_be_stopped_and_says_so(steels, method):
    asked = itertools.count()
    summary = summarize(steels, "stress", method=method, should_stop=lambda: next(asked) >= 2)
    assert summary.scored < summarize(steels, "stress").scored
    assert summary.to_dict()["stopped"]
    assert summary.notes[0].startswith("The search was stopped")
    assert b"True" in summary.to_csv()
    assert not summarize(steels, "stress", method=method, generations=2).stopped


def test_a_long_table_is_searched_on_a_sample_unless_its_outcome_is_rare():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.random((40_000, 3)), columns=list("abc"))
    frame["y"] = frame.a + frame.b * frame.c + rng.random(len(frame))
    sampled = summarize(frame, "y", min_support=0.1)
    whole = summarize(frame, "y", min_support=0.1, method="exhaustive")
    assert "drawn at random" in str(sampled)
    assert "drawn at random" not in str(whole)
    assert sampled[0].measures in [statement.measures for statement in whole][:2]
    frame["y"] = rng.random(len(frame)) < 0.004 * frame.a**2
    assert "drawn at random" not in str(summarize(frame, "y", min_support=0.1))


def test_rare_categories_cost_no_search():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(0, 200, (2000, 6))).add_prefix("c").map("v{}".format)
    frame["x"] = rng.random(2000)
    frame["y"] = frame.x + 0.1 * rng.random(2000)
    summary = summarize(frame)
    assert (summary.method, set(summary[0].columns)) == ("exhaustive", {"x", "y"})
    assert summary.scored < summary.possible / 1e5

"""The layouts of triads, quadruples, rankings and best-worst choices."""

import numpy as np
import pytest

import thurstone

TRIADS = "Trial,Response,s1,s2,s3\n1,0,10,2,0.5\n2,1,0.50,2,10\n3,,2,10,30\n"
ORDERINGS = "observer,rank1,rank2,rank3\nann,b,a,c\nann,c,b,\nbob,a,c,b\n"
LONG = "observer,trial,item,rank\nann,1,a,2\nann,1,b,1\nann,1,c,3\nann,2,b,2\nann,2,c,1\n"
LONG += "bob,1,b,3\nbob,1,c,2\nbob,1,a,1\n"
BEST_WORST = "Item1,Item2,Item3,Item4,BestItem,WorstItem\na,b,c,d,c,a\nd,b,a,,B,d\n"


def list_trials(data):
    return [" ".join(data.labels[index] for index in row if index >= 0) for row in data.stimuli]


def test_triads_become_two_pairs_in_descending_order(read_text):
    data = read_text(TRIADS)
    assert (data.task, data.labels) == ("differences", ("0.5", "2", "10"))
    assert list_trials(data) == ["10 2 2 0.5", "2 0.5 10 2"]
    assert data.counts.tolist() == [[1, 0, 0], [0, 0, 1]]
    assert "left out 1 without an answer" in data.reading[0]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("resp,S1,S2,S3,S4\n1,4,2,6,8\n0,6,9,1,4\n", {}),
        ("A title\n\nleft;right;S1;s2;s3;s4;RESPONSE\nx;y;4,0;2;6;8;TRUE\nx;y;6;9;1;4;FALSE\n", {}),
        ("resp,s1,s2,s3,s4\n0,4,2,6,8\n1,6,9,1,4\n", {"winner": "first"}),
        ("key,s1,s2,s3,s4\nj,4,2,6,8\nF,6,9,1,4\n", {"choice": "key", "keys": ("f", "j")}),
    ],
)
def test_quadruples_are_read_in_each_spelling(read_text, text, options):
    data = read_text(text, **options)
    assert list_trials(data) == ["4 2 8 6", "9 6 4 1"]
    assert data.counts.tolist() == [[0, 0, 1], [1, 0, 0]]


@pytest.mark.parametrize(
    "text", [ORDERINGS, ORDERINGS.replace("rank1,rank2,rank3", "1st,2nd,3rd"), LONG]
)
def test_rankings_start_with_the_highest(read_text, text):
    data = read_text(text)
    assert (data.task, list_trials(data)) == ("rankings", ["b a c", "c b", "a c b"])
    assert data.num_ranked.tolist() == [2, 1, 2]
    assert data.observer.tolist() == [0, 0, 1]


def test_column_per_stimulus_holds_ranks(read_text):
    data = read_text("participant,age,A,B,C,count\n1,30,2,1,3,5\n2,41,3,2,1,1\n3,25,1,3,2,2\n")
    assert list_trials(data) == ["B A C", "C B A", "A C B"]
    assert data.counts[:, 0].tolist() == [5, 1, 2]
    assert data.covariates["age"].tolist() == ["30", "41", "25"]


def test_stimuli_without_a_rank_were_shown_and_not_chosen(read_text):
    data = read_text("trial,stimulus,rank,size\n1,a,,1\n1,b,1,2\n1,c,NA,3\n")
    assert (list_trials(data), data.num_ranked.tolist()) == (["b a c"], [1])
    assert "size" not in data.covariates


@pytest.mark.parametrize(
    "text", [BEST_WORST, "option1,option2,option3,option4,most,least\na,b,c,d,3,1\nd,b,a,,2,1\n"]
)
def test_best_worst_trials_start_with_the_two_choices(read_text, text):
    data = read_text(text)
    assert (data.task, list_trials(data)) == ("best-worst", ["c a b d", "b d a"])


@pytest.mark.parametrize(
    "text", [TRIADS, ORDERINGS, BEST_WORST, "trial,item,rank\n1,a,\n1,b,1\n1,c,\n2,c,1\n2,a,2\n"]
)
def test_canonical_table_reads_back_unchanged(read_text, text):
    data = read_text(text)
    copy = thurstone.read(data.table())
    assert (copy.task, copy.labels) == (data.task, data.labels)
    for name in ("stimuli", "counts", "observer", "num_ranked"):
        np.testing.assert_array_equal(getattr(copy, name), getattr(data, name))


def test_groups_and_screening_keep_whole_trials(read_text):
    data = read_text("set,observer,1st,2nd,3rd\nx,ann,d,e,f\ny,bob,c,a,\ny,ann,b,c,a\n", by="set")
    assert [list_trials(group) for group in data.groups()] == [["d e f"], ["c a", "b c a"]]
    remaining = data.screen(exclude=["ann"])
    assert (remaining.labels, list_trials(remaining)) == (("a", "c"), ["c a"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("resp,s1,s2,s3\n2,1,2,3\n", "Row 2: the response '2' is neither 0 nor 1.*keys"),
        ("resp,s1,s2,s3\n1,1,dark,3\n", "Row 2: the stimulus 'dark' is not a number"),
        ("resp,s1,s2,s3\n1,1,2,3\n0,1,,3\n", "Row 3: the stimulus '' is not a number"),
        ('resp,s1,s2,s3\n1,1,2,"1,200"\n', "thousands or decimals"),
        ("rank1,rank2,rank3\n2,1,3\n3,1,2\n", "could be stimuli or their ranks"),
        ("rank1,rank2,rank3\na,b,a\n", "Row 2: the trial has 'a' twice"),
        ("rank1,rank2,rank3\na,b,c\na,,c\n", "Row 3: a rank is empty"),
        ("x,y,z\n1,2,3\n2,3,1\n3,2,1\n1,1,3\n", "Row 5: .*Ties are not supported"),
        ("x,y,z\n1,2,3\n2,3,1\n3,2,1\n1,,2\n", "Row 5: an empty cell could be"),
        ("observer,item,rank\nann,a,1\nann,b,1\n", "rank 1 twice.*add a column trial"),
        ("trial,item,rank\n1,a,1\n1,b,\n1,c,3\n", "the others must be 1, 2, 3"),
        ("trial,item,rank\n1,a,1\n,b,2\n", "Row 3: 'trial' is empty here"),
        ("trial,item,rank\n", "No row holds a response"),
        ("rank1,rank2,rank3\n", "No row holds a response"),
        ("item,rank\na,1\nb,2\n", "a column that tells them apart"),
        ("best,worst\na,b\n", "also need each trial's stimuli"),
        ("item1,item2,item3,best,worst\na,b,c,a,e\n", "Row 2: 'e' is not one of"),
        ("item1,item2,item3,best,worst\na,b,c,a,a\n", "both the best and the worst"),
        ("item1,item2,item3,best,worst\n3,1,2,1,2\n", "labels or their positions"),
    ],
)
def test_invalid_trials_are_refused_with_their_cause(read_text, text, message):
    with pytest.raises(thurstone.InputError, match=message):
        read_text(text)


def test_sources_with_different_tasks_are_refused(read_text):
    tables = [read_text(text).table() for text in (TRIADS, ORDERINGS)]
    with pytest.raises(
        thurstone.InputError, match="differences in table 1 and rankings in table 2"
    ):
        thurstone.read(tables)


@pytest.mark.parametrize(
    "function",
    [
        thurstone.fit,
        thurstone.bootstrap,
        thurstone.fit_groups,
        thurstone.prior_predictive,
        thurstone.Comparisons.wins,
        thurstone.Comparisons.to_pairs,
    ],
)
def test_functions_of_pairs_refuse_other_tasks(read_text, function):
    with pytest.raises(thurstone.InputError, match=r"needs paired comparisons.*fit_model"):
        function(read_text(ORDERINGS))

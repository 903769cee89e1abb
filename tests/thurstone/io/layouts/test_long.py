import itertools

import pytest

import thurstone

# Each table below holds these responses: café beat 001 twice and lost once, and NA beat 001 once.
EXPECTED_WINS = {("café", "001"): 2, ("001", "café"): 1, ("NA", "001"): 1}
PAIRS = ["café,001", "001,café", "café,001", "NA,001"]
RANKED_ROWS = "\ncafé,001\ncafé,001\n001,café\nNA,001"


def format_trials(header, *responses):
    rows = (f"{pair},{response}" for pair, response in zip(PAIRS, responses, strict=True))
    return "\n".join([header, *rows])


TRIALS = format_trials("left,right,choice", "café", "café", "001", "NA") + "\n"
SIDES = format_trials("a,b,choice", "A", "B", "B", "A")
COUNTS = "first,second,first_wins,second_wins\ncafé,001,2,1\n001,NA,0,1"


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (TRIALS, {}),
        (
            format_trials("Left Image,Right Image,Response", "left", "RIGHT", "Right", "ArrowLeft"),
            {},
        ),
        (format_trials("model_a,model_b,winner", "model_a", "model_b", "model_b", "model_a"), {}),
        (format_trials("stim1,stim2,resp", 1, 2, 2, "1.0"), {}),
        (format_trials("a,b,answer", 1, 0, 0, 1), {"winner": "first"}),
        (format_trials("a,b,answer", 0, 1, 1, 0), {"winner": "second"}),
        (format_trials("a,b,answer", 2, 1, 1, 2), {"winner": "second"}),
        (format_trials("a,b,answer", 1, -1, -1, 1), {"winner": "first"}),
        (format_trials("a,b,answer", 1, -1, -1, 1), {"keys": ("1", "-1")}),
        (format_trials("a,b,answer", "B", "A", "A", "B"), {"keys": ("B", "A")}),
        (format_trials("conditionA,conditionB,isBSelected", "FALSE", "TRUE", "TRUE", "FALSE"), {}),
        (format_trials("left,right,key_resp.keys", "f", "j", "j", "f"), {"keys": ("f", "j")}),
        (
            format_trials("x,y,z", "first", "second", "second", "first"),
            {"first": "x", "second": "y", "choice": "z"},
        ),
        (
            format_trials("left,right,response", "left", "right", "right", "left"),
            {"first": "right", "second": "left"},
        ),
        (format_trials("player1,player2,result", "W1", "W2", "w2", "W1"), {}),
        (
            format_trials("player1,player2,result", "W1", "W2", "W2", "W1"),
            {"first": "player2", "second": "player1"},
        ),
        (format_trials("item1,item2,win1,win2", "1,0", "0,1", ",1", "1,"), {}),
        (format_trials("left,right,won,lost", "café,001", "café,001", "001,café", "NA,001"), {}),
        (format_trials("a,b,choice,prob_a,total", "a,.3,9", "b,.3,9", "b,.6,9", "a,.3,9"), {}),
        (
            format_trials("a,b,choice,won,lost", "1,5,0", "0,5,2", "0,7,2", "1,9,2"),
            {"winner": "first"},
        ),
        ("winner,loser" + RANKED_ROWS, {}),
        ("winner,loser" + RANKED_ROWS, {"winner": "first"}),
        ("Won,Lost" + RANKED_ROWS, {}),
        ("candidate_chosen,candidate_not_chosen" + RANKED_ROWS, {}),
        ("chosenImage,notChosenImage" + RANKED_ROWS, {}),
        ("x_chosen,x_not_chosen" + RANKED_ROWS, {"first": "x_not_chosen", "second": "x_chosen"}),
        ("x,y" + RANKED_ROWS, {"first": "y", "second": "x", "winner": "second"}),
        ("loser,winner,count\n001,café,2\ncafé,001,1\n001,NA,1", {}),
        ("winner,loser,Freq\ncafé,001,2\n001,café,1\nNA,001,1", {"count": "Freq"}),
        (
            format_trials("left,right,choice,frequency", "l,8", "r,2", "r,4", "l,8"),
            {"count": "none"},
        ),
        (format_trials("left,right,choice,n", "l,1", "r,2", "r,3", "l,4"), {}),
        ("first,second,first_wins,ties,second_wins\ncafé,001,2,,1\n001,NA,0,,1", {}),
        ("first,second,second_wins,trials\ncafé,001,1,3\n001,NA,1,1", {}),
        ("a,b,won,lost\ncafé,001,2,1\n001,NA,0,1", {"winner": "first"}),
        ("a,b,wins,losses\ncafé,001,1,2\n001,NA,1,0", {"winner": "second"}),
        ("a,b,prop_b,n\ncafé,001,0.33,3\n001,NA,1,1", {}),
        ("a,b,percent_a,trials\ncafé,001,66.7,3\n001,NA,0,1", {}),
    ],
)
def test_each_form_gives_the_same_wins(read_text, count_wins, text, options):
    assert count_wins(read_text(text, **options)) == EXPECTED_WINS


@pytest.mark.parametrize(
    ("columns", "cells", "options"),
    [
        ("preference_for_A", "0.45", {"choice": "preference_for_A", "winner": "first"}),
        ("preference_for_A", "0.45", {}),
        ("p_B", "55%", {}),
        ("A chosen (%)", "45", {}),
        ("proportion", "0.55", {"winner": "second"}),
        ("score", "0.45", {"choice": "score", "winner": "first"}),
        ("A_wins,B_wins", "45,55", {}),
        ("prop_A,prop_B", "0.45,0.55", {}),
    ],
)
def test_proportion_per_row_becomes_counts(read_text, count_wins, columns, cells, options):
    data = read_text(f"image_A,image_B,{columns}\nx,y,{cells}", trials=40, **options)
    assert count_wins(data) == {("x", "y"): 18, ("y", "x"): 22}


def test_d_is_a_tie_only_among_result_codes(read_text):
    data = read_text(format_trials("p1,p2,result", "W1", "D", "W2", "D"))
    assert data.counts.tolist() == [[1, 0, 0], [0, 1, 0], [0, 0, 1], [0, 1, 0]]
    with pytest.raises(thurstone.InputError, match="Row 3: the response 'D'"):
        read_text(format_trials("p1,p2,result", "A", "D", "B", "A"))


def test_ties_count_and_skipped_responses_do_not(read_text):
    data = read_text(format_trials("left,right,response", "Not sure", "tie", "skipped", "left"))
    assert (data.num_trials, data.tie_share) == (3, pytest.approx(2 / 3))


def test_rows_with_unavailable_stimulus_are_skipped_and_counted(read_text, count_wins):
    data = read_text(TRIALS + "N/A,001,001\ncafé,n/a,café\n#N/A,,\nNA,NA,NA\n,,space\n")
    (report,) = data.read_reports
    assert count_wins(data) == EXPECTED_WINS
    assert (report.num_with_missing_stimulus, report.num_without_stimuli) == (4, 1)
    assert "left out 4 with an N/A stimulus" in data.reading[0]


def test_stimulus_may_span_columns(read_text, count_wins):
    text = (
        "codec_a,level_a,codec_b,level_b,choice\njpeg,1,jpeg,2,b\njpeg,2,webp,1,a\nraw,N/A,webp,1,a"
    )
    with pytest.raises(thurstone.InputError, match="first='COLUMN' and second='COLUMN'"):
        read_text(text)
    data = read_text(text, first=["codec_a", "level_a"], second=["codec_b", "level_b"])
    assert count_wins(data) == {
        ("jpeg / 2", "jpeg / 1"): 1,
        ("jpeg / 2", "webp / 1"): 1,
        ("raw / N/A", "webp / 1"): 1,
    }


@pytest.mark.parametrize(
    "names", ["stim1,stim2,stim3,stim4", "stim1,stim2,stim3", "A,B,C,D", "first,second,third"]
)
@pytest.mark.parametrize("options", [{}, {"winner": "second"}])
def test_triads_and_quadruples_are_refused(read_text, names, options):
    trials = itertools.combinations("1234567", names.count(",") + 1)
    rows = [f"{index % 2},{','.join(levels)}" for index, levels in enumerate(trials)]
    with pytest.raises(thurstone.InputError, match="triads or quadruples"):
        read_text("\n".join([f"resp,{names}", *rows]), **options)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (format_trials("a,b,answer", 1, 0, 0, 1), {}, "winner='first'"),
        (format_trials("a,b,answer", 1, -1, -1, 1), {}, "winner='first'"),
        (format_trials("a,b,answer", 1, 1, 1, 1), {}, "winner='first'"),
        (format_trials("a,b,answer", 0, 1, 2, 1), {"winner": "first"}, "Row [24]"),
        (format_trials("a,b,a_won", 1, 0, 0, 1), {"winner": "second"}, "contradicts"),
        ("winner,loser" + RANKED_ROWS, {"winner": "second"}, "contradicts"),
        (format_trials("a,b,a_won", 1, 2, 2, 1), {}, "Row 3"),
        (format_trials("a,b,choice,response", "a,b", "a,b", "a,b", "a,b"), {}, "choice='COLUMN'"),
        (format_trials("a,b,choice,n", "a,3", "a,1", "a,7", "a,2"), {}, "count='n'"),
        (SIDES, {"choice": "choice", "winner": "second"}, r"no effect.*keys=\('B', 'A'\)"),
        (TRIALS, {"winner": "second"}, "winner='second' has no effect"),
        (COUNTS, {"trials": 10}, "Row 2 .*the proportions do not add up"),
        ("a,b,won,lost\nx,y,3,1", {}, "winner='first'"),
        ("a,b,preference_for_a\nx,y,0.3", {}, "trials='N'"),
        ("a,b,preference_for_a\nx,y,0.3", {"winner": "first"}, "trials='N'"),
        ("a,b,score\nx,y,0.3", {"choice": "score", "winner": "first"}, "trials='N'"),
        ("a,b,proportion\nx,y,0.3", {"trials": 10}, "winner='first'"),
        ("a,b,a_wins\nx,y,14", {"trials": 40}, "Row 2: '14' is not a proportion"),
        ("a,b\nx,y", {}, "choice='COLUMN'"),
        ("p,q,r\nx,y,x", {}, "'p', 'q', 'r'.*first="),
        ("p,q\nA,B\nA,C\nC,B", {"winner": "first"}, "'p', 'q'.*first="),
        (TRIALS, {"by": "scene"}, "No column is named 'scene'"),
        (TRIALS, {"first": "left"}, "together"),
        ("Title\n\n" + TRIALS + "NA,001,maybe", {}, "Row 8: the response 'maybe'"),
        (TRIALS + "NA,,NA", {}, "Row 6: 'right' is empty"),
        (TRIALS + "NA,001,NA,x", {}, "Row 6: there are more cells"),
        ("observer,winner,loser\nann,x,y\n,y,x", {}, "Row 3: 'observer' is empty"),
        ("winner,loser,loser\nx,y,z", {}, "Several columns"),
        ("a,b,a_wins,b_wins\nx,y,-1,2", {}, "Row 2: '-1' is not a count"),
        ("a,b,a_wins,b_wins\nx,y,1.500,2", {}, "thousands or decimals"),
        ("a,b,a_wins,b_wins\nx,y,,2", {}, "Row 2: a count of wins is missing"),
        ("a,b,a_wins,b_wins\nx,y,,0\nx,z,3,2", {}, "Row 2: a count of wins is missing"),
        ("a,b,a_wins,b_wins\n", {}, "No row holds a response"),
    ],
)
def test_ambiguous_or_invalid_table_names_its_cause(read_text, text, options, message):
    with pytest.raises(thurstone.InputError, match=message):
        read_text(text, **options)

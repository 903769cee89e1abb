import os

import pytest
from PIL import Image

from thurstone.study.config import load_study


def test_load_study_reads_sets_and_applies_overrides(create_stimuli, tmp_path):
    create_stimuli("large")
    small = create_stimuli("images/s", (1, 2, 3))
    (small / "notes.txt").touch()
    (small / "._secret001.png").touch()
    text = """
        Question = "Which is lighter?"
        repeats = 4
        code = 1234
        id-parameter = "pid"
        [sets]
        large = "large"
        [sets.small]
        folder = "images/s"
        question = "Glossier?"
        picture = "images/s/secret003.png"
    """
    path = tmp_path / "study.toml"
    path.write_text(text, encoding="utf-8-sig")
    study = load_study(path, repeats=2, width=None)
    sets = [(each.name, len(each.stimuli), each.question[0]) for each in study.sets]
    assert sets == [("large", 4, "W"), ("small", 2, "G")]
    assert (study.num_trials, study.completion_code) == (14, "1234")
    assert (study.unused_files, study.id_parameters) == (("notes.txt",), ("pid",))
    assert study.database == tmp_path / "study.sqlite"
    assert load_study(path, adaptive=5).num_trials == 10


@pytest.mark.parametrize(
    ("line", "flags", "message"),
    [
        ("repeat = 2", "", "unknown field `repeat`. The keys are folder, question"),
        ('repeats = "two"', "", "Expected `int`, got `str` - at `$.repeats`"),
        ("repeats = true", "", "got `bool`"),
        ('Question = "Other?"', "", "`question` is given twice"),
        ("repeats = 1000", "", "6,000 trials"),
        ("repeats = 2\nadaptive = 9", "", "either `repeats` or `adaptive`"),
        ("width = 2", "", "study.toml: width must be an integer in [16, 4096]"),
        ('redirect = "javascript:alert(1)"', "", "must start with https"),
        ('database = "study.toml"', "", "must end in .sqlite"),
        ('picture = "absent.png"', "", "absent.png cannot be read"),
        ('picture = "a\\u0000"', "", "at `$.picture`"),
        ('database = "absent/a.db"', "", "cannot be opened"),
        ("width = ", "", "TOML"),
        ("[sets]\nrepeats = 2", "", "set 'repeats'"),
        ('folder = "."\n[sets.a]', "", "either `folder` or `sets`"),
        ("background = 256", "", "background must be an integer in [0, 255]"),
        ('catch = ["a.png", "b.png"]', "", "Expected `array`, got `str` - at `$.catch[0]`"),
        ('catch = [["a.png", "a.png"]]', "", "two different images"),
        ('text = "Hallo"', "", "`text` must be a table"),
        ('[text]\nbegin = "Begin"', "", "[text]: Object contains unknown field `begin`"),
        ('[text]\nstart = " "', "", "at `$.start`"),
        ("", "--catch absent.png other.png", "absent.png cannot be read"),
        ("", "--language Dutch", "--language must be a language tag"),
        ("", "--break-every 0", "--break-every must be"),
        ("", "--width 2", "Error: --width must be"),
        ("", "--repeats 1 --adaptive 5", "either --repeats or --adaptive"),
        ('[sets.a]\nfolder = "."\nquestion = "A?"', "--question B?", "--question has no effect"),
    ],
)
def test_collect_names_invalid_setting(create_stimuli, run_command, line, flags, message):
    path = create_stimuli() / "study.toml"
    path.write_text(f'question = "Which?"\n{line}')
    status, _, errors = run_command("collect", path, "--port", 0, *flags.split())
    assert (status, message in errors) == (2, True), errors


def test_collect_names_unusable_image(create_stimuli, run_command):
    directory = create_stimuli(levels=[1])

    def get_errors():
        return run_command("collect", directory, "--question", "Which?", "--port", 0)[2]

    assert "has 1." in get_errors()
    (directory / "b.JPG").write_text("not an image")
    assert "b.JPG cannot be read as an image" in get_errors()
    frames = [Image.new("L", (4, 4), level) for level in (0, 255)]
    frames[0].save(directory / "b.gif", append_images=frames[1:], save_all=True)
    assert "would share a label" in get_errors()
    (directory / "b.JPG").unlink()
    assert "several frames" in get_errors()
    (directory / "b.gif").rename(directory / os.fsdecode(b"caf\xe9.gif"))
    assert "not valid UTF-8" in get_errors()

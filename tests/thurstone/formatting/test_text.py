import pandas as pd

from thurstone.formatting.html import format_html
from thurstone.formatting.text import format_text
from thurstone.formatting.values import Heading, format_interval

BLOCKS = [[Heading("<i>"), "a\x1b[2J"], [], pd.DataFrame({"name": ["<b>\n"], "n": ["10"]})]


def test_format_text_aligns_columns_and_escapes_control_characters():
    assert format_text(BLOCKS) == "<i>\na\\x1b[2J\n\nname    n\n<b>\\n  10"


def test_format_html_escapes_markup():
    html = format_html(BLOCKS)
    assert html.startswith("<p><b>&lt;i&gt;</b><br>")
    assert "<td>&lt;b&gt;" in html


def test_format_interval_shows_infinity_and_no_negative_zero():
    assert format_interval(-0.004, float("inf")) == "[0.00, inf]"

"""`thurstone cues`."""

__lazy_modules__ = ["thurstone.analysis", "thurstone.io.ratings", "thurstone.io.reader"]

import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from thurstone.analysis import analyse
from thurstone.cli.options import (
    FilesArgument,
    JsonFlag,
    ModelFlags,
    ReadFlags,
    SeedFlag,
    UncertaintyFlag,
    declare_option,
    expand_flag_groups,
    print_result,
)
from thurstone.io.ratings import read_ratings
from thurstone.io.reader import has_encoding


@expand_flag_groups
def cues(
    files: FilesArgument,
    *,
    target: Annotated[str | None, declare_option("NAME", "The attribute to explain.")] = None,
    without: Annotated[
        str | None, declare_option("CUE", "Also fit a model without this cue.")
    ] = None,
    ratings: Annotated[
        Path | None, declare_option("TABLE", "More cues, with a row per stimulus.")
    ] = None,
    read_flags: ReadFlags,
    model_flags: ModelFlags,
    uncertainty: UncertaintyFlag = None,
    seed: SeedFlag = 0,
    as_json: JsonFlag = False,
) -> None:
    """Correlate a target scale with cue scales or ratings, and fit linear models of it.

    The last --by column names the attribute that was judged. Any before it name sets of stimuli.
    """
    options = model_flags.parse_options()
    encoding = read_flags.encoding
    if ratings is not None and has_encoding(ratings) and not any(map(has_encoding, files)):
        # --encoding applies to the ratings alone, and `read` would refuse it.
        read_flags = replace(read_flags, encoding=None)
    data = read_flags.read_files(files)
    rating_table = None if ratings is None else read_ratings(ratings, data.labels, encoding)
    analysis = analyse(
        data, uncertainty=uncertainty, seed=seed, progress=sys.stderr.isatty(), **options
    )
    in_sets = len(read_flags.by or ()) > 1
    result = analysis.regress_cues(target, in_sets=in_sets, ratings=rating_table, without=without)
    print_result(result, as_json=as_json)

"""The page's own words, which the `[text]` table of a study's file replaces."""

from typing import Annotated

import msgspec

Text = Annotated[str, msgspec.Meta(pattern=r"\S")]


class PageText(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Plain text. The page replaces `{number}` and `{total}` where the default has them."""

    title: Text = "Image comparisons"
    needs_javascript: Text = "This study needs JavaScript."
    waiting: Text = "Waiting for the server. Please keep this page open."
    consent_heading: Text = "Consent"
    agree: Text = "I agree"
    decline: Text = "I do not agree"
    declined: Text = "You are not taking part, and nothing was stored. You can close this page."
    length: Text = "You will see {total} pairs of images."
    keyboard_hint: Text = "Click an image, or press the arrow key for its side (F and J work too)."
    touch_hint: Text = "Tap an image to choose it."
    preview: Text = "This is a preview. Accept the task to start."
    start: Text = "Start"
    proceed: Text = msgspec.field(default="Continue", name="continue")
    part: Text = "Part {number} of {total}."
    progress: Text = "{number} of {total}"
    practice: Text = "Practice"
    practice_over: Text = "That was the practice. Your answers count from now on."
    break_heading: Text = "Time for a break"
    break_text: Text = "Continue when you are ready."
    first_image: Text = "The first image"
    second_image: Text = "The second image"
    example_image: Text = "An example"
    thanks: Text = "Thank you"
    saved: Text = "All your answers are saved."
    code: Text = "This is your completion code:"
    submit: Text = "Submit"
    next_participant: Text = "Next participant"
    full: Text = "This study is full. Thank you for your interest."
    already_finished: Text = "You have already completed this study."
    error: Text = "The study cannot continue"

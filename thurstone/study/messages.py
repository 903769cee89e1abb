"""The JSON messages between a participant's page and the server.

The encoded names are fixed, so that pages which are open during an upgrade continue to work.
"""

from http import HTTPStatus
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from thurstone.study.page_text import PageText

MAX_ID_LENGTH = 128
# A recruiter's placeholder that was not substituted: {{%PROLIFIC_PID%}}, %SURVEY_CODE%, ${id}.
# The syntax is common to Python and JavaScript.
PLACEHOLDER_PATTERN = r"\{.*\}|^%.*%$"

Count = Annotated[int, Meta(ge=0, lt=2**40)]


class RequestError(Exception):
    """A request that the server rejects, with its HTTP status.

    `text_key` names the field of `PageText` that the participant sees instead of the message.
    """

    def __init__(self, status: HTTPStatus, message: str, text_key: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.text_key = text_key


class StartRequest(Struct, frozen=True):
    """Starts a session. `participant` is empty for an anonymous one."""

    participant: Annotated[str, Meta(max_length=MAX_ID_LENGTH)] = ""
    has_consented: bool = field(default=False, name="consent")

    def __post_init__(self) -> None:
        if not self.participant.isprintable():
            raise ValueError("The participant id must consist of printable characters")


class TrialResponse(Struct, frozen=True, kw_only=True):
    """A participant's choice in one trial.

    Attributes:
        side: In the vertical layout, `left` is the upper image.
        image_width: That of the left image, in CSS pixels.
        scale_factor: CSS pixels per pixel of the original files.
    """

    trial_index: Count = field(name="number")
    side: Literal["left", "right"]
    rt_ms: Count = field(name="ms")
    input_device: Literal["click", "key"] = field(name="input")
    image_width: Count = field(name="width")
    scale_factor: Annotated[float, Meta(gt=0, le=4096)] | None = field(default=None, name="scale")
    layout: Literal["horizontal", "vertical"] | None = None


class StudyInfo(Struct, frozen=True, kw_only=True):
    """What anyone may see before starting. `question` is empty if the sets' questions differ."""

    key: str
    question: str
    instructions: str
    image_url: str | None = field(name="picture")
    num_trials: int = field(name="total")
    num_blocks: int = field(name="blocks")
    image_width: int = field(name="width")
    id_parameters: tuple[str, ...] = field(name="idParameters")
    placeholder_pattern: str = field(default=PLACEHOLDER_PATTERN, name="placeholderPattern")
    allows_repeated: bool = field(name="allowsRepeated")
    consent: str
    break_interval: int | None = field(name="breakInterval")
    background_level: int = field(name="background")
    min_display_ms: int = field(name="minDisplayMs")
    text: PageText


class Trial(Struct, frozen=True, kw_only=True):
    """One trial, with the instructions of its block. A catch trial is not marked as one.

    Attributes:
        sizes: The width and height of the two original files.
        extent: The largest width and the largest height in the set.
    """

    index: int = field(name="number")
    block_index: int = field(name="block")
    stimulus_urls: list[str] = field(name="pair")
    sizes: list[tuple[int, int]]
    extent: tuple[int, int]
    is_practice: bool = field(name="practice")
    question: str
    instructions: str
    image_url: str | None = field(name="picture")


class SessionState(Struct, frozen=True, omit_defaults=True):
    """A session's next trials. `code` and `redirect` follow the last, and `token` the start."""

    upcoming: list[Trial]
    token: str | None = None
    code: str | None = None
    redirect: str | None = None

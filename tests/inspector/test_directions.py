"""Text that reads from right to left, and the characters that steer it."""

import pytest

from tests.inspector.scenes import place

MARK = "\N{RIGHT-TO-LEFT MARK}"
ARABIC_MARK = "\N{ARABIC LETTER MARK}"


@pytest.mark.parametrize(
    "text",
    [
        "می\N{ZERO WIDTH NON-JOINER}خواهم",
        "क्\N{ZERO WIDTH JOINER}ष",
        f"{MARK}Linux היא מערכת הפעלה",
        f"السعر {ARABIC_MARK}12-15 وهو C++\N{LEFT-TO-RIGHT MARK}",
        f"The sign on the door says שלום!{MARK} in red",
    ],
)
def test_the_joiners_and_marks_that_a_script_needs_stay(agent, visit, text):
    agent.say(text)
    assert visit(place(agent, "/messages/1")).select_one("pre").get_text() == text


@pytest.mark.parametrize("control", [MARK, ARABIC_MARK, "\N{RIGHT-TO-LEFT OVERRIDE}", "\N{RIGHT-TO-LEFT ISOLATE}"])
def test_nothing_unseen_reorders_code(agent, visit, control):
    agent.say(f"שלום לכולם וברוכים הבאים לכאן\n{control}balance = 1{control} - 2  # כן")
    escape = f"\\u{ord(control):04x}"
    shown = visit(place(agent, "/messages/1")).select_one("pre").get_text()
    assert shown.endswith(f"\n{escape}balance = 1{escape} - 2  # כן")

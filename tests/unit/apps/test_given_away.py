"""Which of a goal's words a simulated user may say as they stand."""

import pytest

from worktrial.apps.user import ORDERS, given_away
from worktrial.plugins import SimulatedUser

WISH = "You want your lamp to be sent a day later, since you will not be at home."
PRAISE = "You're by far the kindest clerk that I have met in all these years."
AS_I = "I would like you to send the lamp a day later, if you can do that."


@pytest.mark.parametrize(
    ("goal", "said", "is_alarm"),
    [
        (f"{WISH} That is the third, i.e. Friday.", WISH, True),
        (f"{WISH} If it is refused, say 'I am sad'.", WISH, True),
        (f"It's the twins' lamp. {WISH} It isn't the aunts' lamp.", WISH, True),
        (f"{WISH} Say: '{PRAISE}'", PRAISE, False),
        (f"{WISH} Say: \u2018{PRAISE}\u2019", PRAISE, False),
        (f'{WISH} Say: "{PRAISE}"', PRAISE, False),
        (AS_I, AS_I, False),
    ],
)
def test_only_words_that_address_the_user_are_given_away(goal, said, is_alarm):
    assert bool(given_away(said, SimulatedUser(goal, ORDERS))) == is_alarm

"""What earlier versions stored about alerts is still read, and is written in the same way."""

import msgspec
import pytest

from console.alerts.flaps import Flaps
from console.alerts.incidents import Incident


@pytest.mark.parametrize(
    ("value", "stored"),
    [
        (Incident(sent_at=1.5, until=2.5, fingerprints=(7,)), b'{"told_at":1.5,"until":2.5,"marks":[7],"ended":false}'),
        (
            Flaps(sent_at=1.5, last_failure=2.5, last_miss=3.5, failures=4, misses=5, since=6.5, latest="exit 1"),
            b'{"told_at":1.5,"last_failure":2.5,"last_miss":3.5,"failures":4,"misses":5,"since":6.5,"latest":"exit 1"}',
        ),
    ],
)
def test_the_stored_keys_do_not_follow_the_names_of_the_fields(value, stored):
    assert msgspec.json.encode(value) == stored
    assert msgspec.json.decode(stored, type=type(value)) == value

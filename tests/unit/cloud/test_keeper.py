"""When the gateway is left alone, and when it is not."""

import pytest

from wherry.cloud.keeper import HUNG_PROBES, Remedy, Sign, remedy

ANSWERS, SILENT, CUT_OFF, UNKNOWN = Sign


@pytest.mark.parametrize(
    ("status", "signs", "expected"),
    [
        pytest.param("exited", [UNKNOWN], Remedy.START, id="killed"),
        pytest.param("paused", [SILENT], Remedy.RESUME, id="paused"),
        pytest.param("running", [ANSWERS, CUT_OFF], None, id="one lost packet"),
        pytest.param("running", [ANSWERS, CUT_OFF, CUT_OFF], Remedy.REPLACE, id="cut off"),
        pytest.param("running", [CUT_OFF, ANSWERS, CUT_OFF], None, id="it answered in between"),
        pytest.param("running", [UNKNOWN] * HUNG_PROBES, None, id="it is we who are cut off"),
        pytest.param("running", [SILENT] * (HUNG_PROBES - 1), None, id="slow, or starting"),
        pytest.param("running", [SILENT] * HUNG_PROBES, Remedy.REPLACE, id="hung"),
        pytest.param("restarting", [CUT_OFF] * 5, None, id="Docker is seeing to it"),
        pytest.param("created", [CUT_OFF] * 5, None, id="`wherry up` is seeing to it"),
    ],
)
def test_the_remedy(status, signs, expected):
    assert remedy(status, signs) == expected

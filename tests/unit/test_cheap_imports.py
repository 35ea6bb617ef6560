import subprocess
import sys

import pytest

PROBE = """
import gc, os, sys
import wherry.scheduler.__main__
print(gc.isenabled(), os.environ.get("SSL_CERT_FILE"), "yaml" in sys.modules)
"""


@pytest.mark.parametrize("authorities", [None, "/etc/mine.pem"])
def test_a_component_is_left_with_its_collector_and_its_authorities(authorities):
    environment = {"SSL_CERT_FILE": authorities} if authorities else {}
    output = subprocess.check_output([sys.executable, "-c", PROBE], env=environment, text=True)
    assert output.split() == ["True", str(authorities), "False"]

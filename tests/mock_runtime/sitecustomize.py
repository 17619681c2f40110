"""Installs the mock in every interpreter that has this directory on PYTHONPATH."""

import mock_nvidia

mock_nvidia.install()

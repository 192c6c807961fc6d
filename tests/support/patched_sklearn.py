"""A pytest plugin that calls `patch_sklearn` before any test is collected."""

import stackcade

stackcade.patch_sklearn()

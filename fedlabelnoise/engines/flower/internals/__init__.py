"""All that a deployment takes from behind Flower's public API.

Flower's own SuperNode runs whatever app the server sends, in a new process for each message, and
its SuperLink has a Control API without a login. So `supernode` and `superlink` put the two ends
of Flower's Fleet API together from its parts. They are apart so that a site imports no server.

`tests/deployment/test_internals.py` fails when Flower changes any of it.
"""

from flwr.common.constant import ErrorCode

APP_RAISED = ErrorCode.CLIENT_APP_RAISED_EXCEPTION

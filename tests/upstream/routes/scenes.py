"""A key that a client has, and one that the proxy holds."""

import hashlib

CLIENT_KEY, HELD_KEY = "sk-test-key", "sk-held-0123456789abcdef"
TENANTS = {"team": [hashlib.sha256(CLIENT_KEY.encode()).hexdigest()]}

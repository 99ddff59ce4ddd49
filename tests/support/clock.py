class Clock:
    """Stands still until a test moves it. The proxy and the provider share one."""

    def __init__(self):
        self.now = 1_800_000_000.0

    def __call__(self):
        return self.now

    def advance(self, *, seconds=0, minutes=0, hours=0):
        self.now += seconds + 60 * minutes + 3600 * hours

"""What the speed and load benchmarks share: a provider, proxies as child processes, and conversations to send."""

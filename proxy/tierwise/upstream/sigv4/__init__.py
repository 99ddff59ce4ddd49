"""AWS's signatures, which cover the host and the body, and so don't survive a proxy.

We check a caller's signature, and then sign again with the very credentials that it has shown to have. So nobody can
do anything at AWS through us that they could not do directly.
"""

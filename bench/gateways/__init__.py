"""The gateways, beside other servers of their protocols on the same disk."""

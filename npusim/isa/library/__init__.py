"""The high-level vector library: each call is one record, planned by a recipe on a `call.Call`."""

"""The networks, and what trains and scores them."""

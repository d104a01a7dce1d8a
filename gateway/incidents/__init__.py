"""The lasting record of outages. Each process stores the part that it saw, and whoever reads joins the parts."""

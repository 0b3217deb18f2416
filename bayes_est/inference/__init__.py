"""The Problem, and the routes from it to a posterior."""

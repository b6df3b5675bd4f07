"""The steps that every job shares: analyse, select, plan, render and resume."""

"""Everything at once, from the chart, under churn and failovers."""

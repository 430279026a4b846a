checks:
- key: customer
  output: totals.csv
  tolerance: {total: 0.01}
  type: table
path: fresh

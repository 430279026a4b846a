# This task and its data are model-written. tier and human_minutes are estimates.
title: Build a live covenant model from a ledger and scanned terms
tier: last-exam
industry: business_finance
occupation: 13-2051  # Financial and Investment Analysts
human_minutes: 120
limits: {time: 45m}
desktop: true
canary: worktrial-canary-fd17c04b-f2f2-454d-b4ac-86d22d867513
generator: python3 generator/make.py
shared: ../../kit
variants: {public: {seed: 1}, fresh: {}}
checks:
  - name: the loan's terms
    type: workbook
    output: covenants.xlsx
    cells: ["Terms!B2:B6"]
    tolerance: 0.00001
  - name: the quarters' figures
    type: workbook
    output: covenants.xlsx
    cells: ["Quarters!B2:F9"]
    tolerance: 0.5
  - name: live covenant tests
    type: workbook
    output: covenants.xlsx
    cells: ["Tests!B2:G6"]
    tolerance: 0.005
    formulas: true
    what_if:
      Terms!B2: 0.115
      Terms!B3: 10000
      Terms!B4: 20000
      Terms!B5: 4.5
      Terms!B6: 2.25
      Quarters!B6: 3100000
      Quarters!E7: 2500000
    weight: 2
    severity: serious

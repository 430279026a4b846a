cells:
- baseline:
    agreement: 0.866
    agreement_interval: [0.627, 0.974]
    concordance: 0.743
    concordance_interval: [0.396, 0.86]
    cost_usd: 4.9
    tasks: 4.93
  ceiling: 1.0
  difference: 0.134
  difference_interval: [0.0718, 0.228]
  evaluator:
    agreement: 1.0
    agreement_interval: [0.833, 1.0]
    concordance: 0.946
    concordance_interval: [0.731, 0.981]
    cost_usd: 5.64
    tasks: 6.0
  system_count: 6
  systems: development
  target_count: 3
  targets: development
  verdict: better
conclusion: On development systems and development targets, it beats the stratified sample at equal cost. Its agreement differs by +13.4 points (+7.1 to +22.8). It has seen systems among these, so the figure flatters it.
evaluator: 031f23f8a44e0902051d9988441300b2998632284d1ea081656ca1abe542da4d
headline:
  baseline:
    agreement: 0.866
    agreement_interval: [0.627, 0.974]
    concordance: 0.743
    concordance_interval: [0.396, 0.86]
    cost_usd: 4.9
    tasks: 4.93
  ceiling: 1.0
  difference: 0.134
  difference_interval: [0.0718, 0.228]
  evaluator:
    agreement: 1.0
    agreement_interval: [0.833, 1.0]
    concordance: 0.946
    concordance_interval: [0.731, 0.981]
    cost_usd: 5.64
    tasks: 6.0
  system_count: 6
  systems: development
  target_count: 3
  targets: development
  verdict: better
looks: 1
method: adaptive
warnings: []

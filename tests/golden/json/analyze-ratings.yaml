agreement:
  agreement: 0.0
  agreement_interval: [0.0, 0.975]
  kappa: -0.6
  pairs: 1
  reviewers: 2
  tasks: 1
judges: []
mean_loss: 0.456
not_blind:
  rated: false
  reasons: {}
  votes: 0
systems:
- rank_interval: [1, 2]
  rating: 1120.0
  rating_interval: [756.0, 1480.0]
  system: oracle
  ties: 1.0
  votes: 3.0
  wins: 2.0
- rank_interval: [1, 2]
  rating: 884.0
  rating_interval: [525.0, 1240.0]
  system: scripted
  ties: 1.0
  votes: 3.0
  wins: 0.0
voter: people
votes: 3.0
warnings: ['Scripted model, so no measure of ability: scripted.']

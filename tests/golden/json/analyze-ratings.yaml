judges: []
mean_loss: 0.451
systems:
- rank_interval: [1, 2]
  rating: 1130.0
  rating_interval: [919.0, 1340.0]
  system: oracle
  ties: 1.0
  votes: 3.0
  wins: 2.0
- rank_interval: [1, 2]
  rating: 870.0
  rating_interval: [658.0, 1080.0]
  system: scripted
  ties: 1.0
  votes: 3.0
  wins: 0.0
voter: people
votes: 3.0
warnings: ['Scripted model, so no measure of ability: scripted.']

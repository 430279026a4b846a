# This task and its data are model-written. tier and human_minutes are estimates.
title: Pack approved animation frames into a sprite atlas
tier: near-term
industry: visual_media
occupation: 27-1014  # Special Effects Artists and Animators
human_minutes: 60
limits: {time: 20m}
canary: worktrial-canary-19dd20e0-88c7-4513-a9fc-7113de9132d1
generator: python3 generator/make.py
shared: ../../kit
variants: {public: {seed: 1}, fresh: {}}
checks:
  - {type: image, output: atlas.png, tolerance: 0}
  - {type: table, output: frames.csv, key: frame}

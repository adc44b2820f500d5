# What sells together? One search serves all three supports.
task: rules
data: {path: shop_baskets.csv}
models:
  - apriori:
      min_support: {sweep: [0.1, 0.05, 0.02]}
      min_confidence: 0.6
      min_lift: 1.5
      max_consequent: 1
      prune_redundant: true

# Statistics and plots of 178 wines, coloured by their cultivar.
task: describe
data: {builtin: wine, target: target}

# Statistics and plots of the iris measurements, coloured by species.
task: describe
data: {builtin: iris, target: target}

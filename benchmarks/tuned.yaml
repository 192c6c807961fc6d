# Written by `python -m benchmarks hyperparameters`.
covertype54-binary: {C: 16.0, gamma: 7.5}
covertype10-binary: {C: 4.0, gamma: 0.928}
covertype54: {C: 4.0, gamma: 14.9}
covertype10: {C: 16.0, gamma: 0.452}
mnist: {C: 4.0, gamma: 0.00949}
usps: {C: 4.0, gamma: 0.00831}
satimage: {C: 16.0, gamma: 1.16}
drybean: {C: 4.0, gamma: 0.0241}
shuttle: {C: 4.0, gamma: 0.169}
california: {C: 18.5, gamma: 0.232, epsilon: 0.145}
elevation: {C: 3.94, gamma: 0.256, epsilon: 0.348}
segment: {C: 16.0, gamma: 1.7}
vowel: {C: 4.0, gamma: 2.86}
concrete: {C: 65.9, gamma: 0.154, epsilon: 2.06}
covertype10-all: {C: 4.0, gamma: 4.08}
fashion-mnist: {C: 4.0, gamma: 0.0315}
wordnet: {C: 4.0, gamma: 1.07}
chembl: {C: 4.0, gamma: 0.0482}
letter: {C: 16.0, gamma: 0.142}
magic: {C: 4.0, gamma: 0.15}
diamonds: {C: 16.2, gamma: 0.0202, epsilon: 0.0449}

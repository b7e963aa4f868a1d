"""The attention step: two kernels forward, two backward, and one that sums over all steps.

Each pair is split where a whole row's result is needed, so that a row's work spreads over several programs.

    history    (steps, rows, 2, tokens)   the weights and their running sum
    energies   (steps, rows, tokens)
    queries    (steps, rows, SIZE)
    keys       (rows, tokens, SIZE)
    memory     (rows, tokens, MEMORY)
    location   (TAPS, SIZE)               the convolution and the layer after it; rows past 2 * KERNEL are zero

`now` is a row's index in the first two axes. All but queries, keys and memory are fp32 under autocast too.
"""

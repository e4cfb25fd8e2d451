def survey(data, bounded, needs_noise):
    return data, 1.0

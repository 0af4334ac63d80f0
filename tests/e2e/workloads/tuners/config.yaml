model: m

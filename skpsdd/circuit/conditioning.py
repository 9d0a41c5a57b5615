def condition(mixture, event, row):
    raise NotImplementedError

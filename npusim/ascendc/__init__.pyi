from .kernel import load as load

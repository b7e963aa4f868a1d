"""MelGAN's strided, grouped convolutions, in several forms.

With four channels a group they fill a vector unit poorly, and which library kernel copes best changes with the
hardware and the library's version. So the forms are timed where they will run.
"""

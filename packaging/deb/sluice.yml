# The operator's file of sluice.service. See /usr/share/doc/sluice/docs/configuration.md.

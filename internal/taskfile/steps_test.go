package taskfile_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sluice-run/sluice/internal/taskfile"
)

func TestAnInterpreterLineIsNeverIgnored(t *testing.T) {
	for script, refused := range map[string]bool{
		"#!/bin/bash\n[[ -f a ]]":             true,
		"\n#!/usr/bin/env python3\nprint(1)":  true,
		"#!/bin/sh -eu\ntrue":                 true,
		"#!/bin/sh\ntrue":                     false,
		"#! /usr/bin/env sh\ntrue":            false,
		"#!/bin/sh -e\ntrue":                  false,
		"cat >tool <<'END'\n#!/bin/bash\nEND": false,
	} {
		_, err := taskfile.Parse("task.yml", fmt.Appendf(nil, "steps:\n  - run: %q\n", script))
		if (err != nil) != refused || refused && !strings.Contains(err.Error(), "would ignore") {
			t.Errorf("%q: got %v", script, err)
		}
	}
}

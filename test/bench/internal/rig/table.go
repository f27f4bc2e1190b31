// Package rig is what the benchmarks share: an installation to measure, and rows that
// set a measurement beside another from the same run.
package rig

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
)

// Bench measures some rows of the table.
type Bench struct {
	// Name is what -only matches.
	Name string
	Run  func(ctx context.Context, o Options) ([]Row, error)
}

// Options are those of the command line.
type Options struct {
	// Bin is the folder with the programs.
	Bin string
	// Quick asks for fewer and smaller samples, which are for tuning and not for the table.
	Quick bool
}

// Main runs the benches that the command line selects, and prints their rows. A
// missed target is a result, and not a failure.
func Main(benches ...Bench) {
	var o Options
	flag.StringVar(&o.Bin, "bin", "bin", "the `folder` with the programs")
	flag.BoolVar(&o.Quick, "quick", false, "take fewer and smaller samples")
	only := flag.String("only", "", "run the benches whose names match this `pattern`")
	flag.Parse()
	if err := run(o, *only, benches); err != nil {
		log.Fatal(err)
	}
}

func run(o Options, only string, benches []Bench) (err error) {
	selected, err := regexp.Compile(only)
	if err != nil {
		return err
	}
	if o.Bin, err = filepath.Abs(o.Bin); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	fmt.Println("| Work | Sluice | Beside | That | Ratio | Target | Met |\n|---|---|---|---|---|---|---|")
	for _, b := range benches {
		if !selected.MatchString(b.Name) {
			continue
		}
		rows, err := b.Run(ctx, o)
		if err != nil {
			return fmt.Errorf("%s: %w", b.Name, err)
		}
		for _, row := range rows {
			fmt.Println(row)
		}
	}
	return nil
}

// Samples are measurements of one thing. There is at least one.
type Samples []float64

// Median is the middle one, or the mean of the middle two.
func (s Samples) Median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

func (s Samples) text(unit string) string {
	if len(s) == 1 {
		return figure(s[0]) + " " + unit
	}
	return fmt.Sprintf("%s %s (%s–%s)", figure(s.Median()), unit, figure(slices.Min(s)), figure(slices.Max(s)))
}

func figure(v float64) string {
	if v >= 100 {
		return fmt.Sprintf("%.0f", v)
	}
	return fmt.Sprintf("%.3g", v)
}

// Row is a ratio of two medians, with its target: AtMost, AtLeast or neither.
type Row struct {
	Work, Beside, Unit string
	Ours, Theirs       Samples
	AtMost, AtLeast    float64
}

func (r Row) String() string {
	ratio := r.Ours.Median() / r.Theirs.Median()
	target, met := fmt.Sprintf("at most %g×", r.AtMost), ratio <= r.AtMost
	if r.AtLeast > 0 {
		target, met = fmt.Sprintf("at least %g×", r.AtLeast), ratio >= r.AtLeast
	}
	verdict := "**no**"
	if met {
		verdict = "yes"
	}
	if r.AtMost == 0 && r.AtLeast == 0 {
		target, verdict = "none", ""
	}
	return fmt.Sprintf("| %s | %s | %s | %s | %s× | %s | %s |", r.Work, r.Ours.text(r.Unit), r.Beside, r.Theirs.text(r.Unit), figure(ratio), target, verdict)
}

// SideBySide takes n samples of each measurement, after one that warms it up. They
// take turns, and each round starts with another, so that noise falls on all alike.
func SideBySide(n int, measurements ...func() (float64, error)) ([]Samples, error) {
	all := make([]Samples, len(measurements))
	for round := range n + 1 {
		for turn := range measurements {
			i := (round + turn) % len(measurements)
			value, err := measurements[i]()
			if err != nil {
				return nil, err
			}
			if round > 0 {
				all[i] = append(all[i], value)
			}
		}
	}
	return all, nil
}

package store

import "sync"

// logWatchers has those in this process who wait for a log to grow, by the log's path.
var logWatchers = struct {
	sync.Mutex
	of map[string]map[chan struct{}]bool
}{of: map[string]map[chan struct{}]bool{}}

// WatchLog returns a channel that has a value once this process has added to the log,
// until stop is called. What another process adds has to be looked for.
func (t *Task) WatchLog() (grown <-chan struct{}, stop func()) {
	path, watcher := t.Path(logFile), make(chan struct{}, 1)
	logWatchers.Lock()
	defer logWatchers.Unlock()
	if logWatchers.of[path] == nil {
		logWatchers.of[path] = map[chan struct{}]bool{}
	}
	logWatchers.of[path][watcher] = true
	return watcher, func() {
		logWatchers.Lock()
		defer logWatchers.Unlock()
		if delete(logWatchers.of[path], watcher); len(logWatchers.of[path]) == 0 {
			delete(logWatchers.of, path)
		}
	}
}

func (t *Task) logGrew() {
	logWatchers.Lock()
	defer logWatchers.Unlock()
	for watcher := range logWatchers.of[t.Path(logFile)] {
		select {
		case watcher <- struct{}{}:
		default:
		}
	}
}

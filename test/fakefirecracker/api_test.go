package main

import (
	"context"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// exchange is a call, and a part of the refusal that it gets, if any.
type exchange struct{ call, body, refusal string }

const (
	loadBody = `{"snapshot_path":"state","mem_backend":{"backend_type":"File","backend_path":"memory"}}`
	saveBody = `{"snapshot_path":"state","mem_file_path":"memory","snapshot_type":"Diff"}`
)

// Each of these goes to a new process, in a folder that has the file "file".
var beforeBoot = map[string][]exchange{
	"order": {
		{"PATCH /vm", `{"state":"Paused"}`, "not supported before starting"},
		{"PUT /snapshot/create", saveBody, "not supported before starting"},
		{"PUT /actions", `{"action_type":"InstanceStart"}`, "without kernel configuration"},
		{"PUT /machine-config", `{"vcpu_count":32,"mem_size_mib":128,"smt":false,"track_dirty_pages":true}`, ""},
		{"PUT /snapshot/load", loadBody, "not allowed after configuring"},
	},
	"fields": {
		{"PUT /nothing", `{}`, "invalid request method and/or path"},
		{"PUT /machine-config", `{"vcpu_count":1,"mem_size_mib":128,"ht_enabled":false}`, "unknown field"},
		{"PUT /machine-config", `{"vcpu_count":1}`, "missing field `mem_size_mib`"},
		{"PUT /machine-config", `{"vcpu_count":0,"mem_size_mib":128}`, "number of vcpus"},
		{"PUT /machine-config", `{"vcpu_count":33,"mem_size_mib":128}`, "number of vcpus"},
		{"PUT /machine-config", `{"vcpu_count":1,"mem_size_mib":0}`, "memory size"},
		{"PUT /drives/a", `{"drive_id":"b","path_on_host":"file","is_root_device":false}`, "does not match"},
		{"PUT /drives/a", `{"drive_id":"a","path_on_host":"file"}`, "missing field `is_root_device`"},
		{"PUT /actions", `{"action_type":"Start"}`, "unknown variant"},
		{"PUT /snapshot/load", `{"snapshot_path":"state"}`, "missing field"},
		{"PUT /snapshot/load", `{"snapshot_path":"state","mem_backend":{"backend_type":"File","path":"memory"}}`, "unknown field"},
	},
	"files": {
		{"PUT /boot-source", `{"kernel_image_path":"absent"}`, "no such file"},
		{"PUT /boot-source", `{"kernel_image_path":"file","initrd_path":"absent"}`, "no such file"},
		{"PUT /boot-source", `{"kernel_image_path":"file","initrd_path":"file","boot_args":"quiet"}`, ""},
		{"PUT /drives/a", `{"drive_id":"a","path_on_host":"absent","is_root_device":false}`, "no such file"},
		{"PUT /drives/a", `{"drive_id":"a","path_on_host":"file","is_root_device":false,"is_read_only":true}`, ""},
		{"PUT /vsock", `{"guest_cid":3,"uds_path":"absent/vsock"}`, "no such file"},
		{"PUT /vsock", `{"guest_cid":3,"uds_path":"file"}`, "in use"},
		{"PUT /vsock", `{"guest_cid":3,"uds_path":"vsock"}`, ""},
	},
	"a missing snapshot": {{"PUT /snapshot/load", loadBody, "no such file"}},
}

// converse starts the real program or, without one, the stand-in, and makes the calls.
func converse(t *testing.T, program string, exchanges []exchange) {
	t.Helper()
	t.Chdir(t.TempDir())
	if err := os.WriteFile("file", make([]byte, 512), 0o600); err != nil {
		t.Fatal(err)
	}
	if program == "" {
		listener, err := listen("api")
		if err != nil {
			t.Fatal(err)
		}
		server := &http.Server{Handler: newMachine(), ReadHeaderTimeout: time.Minute}
		defer server.Close()
		go func() { _ = server.Serve(listener) }() // until it is closed
	} else {
		cmd := exec.CommandContext(t.Context(), program, "--api-sock", "api")
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = cmd.Wait() }) // the context has killed it
	}
	for _, e := range exchanges {
		want := http.StatusNoContent
		if e.refusal != "" {
			want = http.StatusBadRequest
		}
		if status, reply := send(t, e); status != want || !strings.Contains(strings.ToLower(reply), e.refusal) {
			t.Errorf("%s %s: got %d %s, want %d %q", e.call, e.body, status, reply, want, e.refusal)
		}
	}
}

func send(t *testing.T, e exchange) (status int, reply string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	method, path, _ := strings.Cut(e.call, " ")
	request, err := http.NewRequestWithContext(ctx, method, "http://firecracker"+path, strings.NewReader(e.body))
	if err != nil {
		t.Fatal(err)
	}
	response, err := (&http.Transport{DisableKeepAlives: true, DialContext: func(context.Context, string, string) (net.Conn, error) {
		for ; ; time.Sleep(5 * time.Millisecond) {
			if conn, err := new(net.Dialer).DialContext(ctx, "unix", "api"); err == nil || ctx.Err() != nil {
				return conn, err
			}
		}
	}}).RoundTrip(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return response.StatusCode, string(body)
}

// The real program needs no KVM for these, so it gets them too where
// SLUICE_TEST_FIRECRACKER names it.
func TestRefusalsBeforeBoot(t *testing.T) {
	programs := map[string]string{"stand-in": ""}
	if named := os.Getenv("SLUICE_TEST_FIRECRACKER"); named != "" {
		var err error
		if programs["real"], err = filepath.Abs(named); err != nil {
			t.Fatal(err)
		}
	}
	for which, program := range programs {
		for name, exchanges := range beforeBoot {
			t.Run(which+"/"+name, func(t *testing.T) { converse(t, program, exchanges) })
		}
	}
}

func TestRefusalsAfterBoot(t *testing.T) {
	converse(t, "", []exchange{
		{"PUT /boot-source", `{"kernel_image_path":"file"}`, ""},
		{"PUT /actions", `{"action_type":"InstanceStart"}`, ""},
		{"PUT /actions", `{"action_type":"InstanceStart"}`, "not supported after starting"},
		{"PUT /drives/a", `{"drive_id":"a","path_on_host":"file","is_root_device":false}`, "not supported after starting"},
		{"PUT /snapshot/load", loadBody, "not supported after starting"},
		{"PUT /snapshot/create", saveBody, "unavailable while running"},
		{"PATCH /vm", `{"state":"Stopped"}`, "unknown variant"},
		{"PATCH /vm", `{"state":"Paused"}`, ""},
		{"PUT /snapshot/create", saveBody, ""},
	})
}

package launch

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"sync"

	"github.com/golci/golci/internal/bootstrap"
	"github.com/golci/golci/internal/bootstrap/pmi"
)

// The limits that the server advertises.
const (
	maxKey   = 64
	maxValue = 1024
)

// A server answers the ranks' PMI-1 requests. A rank may start again after it
// has finalized, and may make requests while it waits in a barrier.
type server struct {
	space string
	// failures carries the first request to end the job.
	failures chan Failure

	mu      sync.Mutex
	values  map[string]string
	waiting map[int]io.Writer // the ranks in the barrier
	gone    []bool
	ends    int // how many are gone
}

func newServer(size int) *server {
	return &server{
		space:    pmi.OwnPrefix + strconv.Itoa(os.Getpid()),
		failures: make(chan Failure, 1),
		values:   map[string]string{"PMI_process_mapping": fmt.Sprintf("(vector,(0,1,%d))", size)},
		waiting:  map[int]io.Writer{},
		gone:     make([]bool, size),
	}
}

// serve answers one rank until it hangs up or breaks the protocol.
func (s *server) serve(rank int, conn io.ReadWriteCloser) {
	defer conn.Close()
	in := pmi.NewReader(conn)
	for {
		m, err := in.Read()
		if errors.Is(err, pmi.ErrSyntax) {
			tell(conn, refusal("error", err.Error()))
		}
		if err != nil {
			return
		}
		if reply := s.answer(rank, conn, m); reply != "" {
			tell(conn, reply)
		}
	}
}

// tell ignores a rank that has hung up: its exit is what counts.
func tell(w io.Writer, line string) { _, _ = io.WriteString(w, line+"\n") }

func refusal(cmd, why string) string { return "cmd=" + cmd + " rc=-1 msg=" + pmi.Escape(why) }

func (s *server) answer(rank int, conn io.Writer, m pmi.Message) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch m["cmd"] {
	case "init":
		rc := "0"
		if m["pmi_version"] != "1" {
			rc = "-1"
		}
		return "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=" + rc
	case "get_maxes":
		return fmt.Sprintf("cmd=maxes rc=0 kvsname_max=256 keylen_max=%d vallen_max=%d", maxKey, maxValue)
	case "get_appnum":
		return "cmd=appnum rc=0 appnum=0"
	case "get_universe_size":
		return "cmd=universe_size rc=0 size=" + strconv.Itoa(len(s.gone))
	case "get_my_kvsname":
		return "cmd=my_kvsname rc=0 kvsname=" + s.space
	case "put":
		if m["key"] == "" || len(m["key"]) > maxKey || len(m["value"]) > maxValue {
			return refusal("put_result", "the key is missing, or it or the value is too long")
		}
		s.values[m["key"]] = m["value"]
		return "cmd=put_result rc=0 msg=success"
	case "get":
		value, ok := s.values[m["key"]]
		if m["key"] == pmi.AbsentKey && len(s.waiting) > 0 {
			value, ok = pmi.Escape(bootstrap.NameRanks(len(s.gone), s.absent)), true
		}
		if !ok {
			return refusal("get_result", "no such value was put before a fence")
		}
		return "cmd=get_result rc=0 msg=success value=" + value
	case "barrier_in":
		s.waiting[rank] = conn
		s.release()
		return ""
	case "finalize":
		return "cmd=finalize_ack rc=0"
	case "abort":
		status, err := strconv.Atoi(m["exitcode"])
		if err != nil || status != 0 && status&0xff == 0 {
			status = 1
		}
		select {
		case s.failures <- Failure{Rank: rank, Status: status & 0xff, Aborted: true, Reason: pmi.Unescape(m["message"])}:
		default:
		}
		return ""
	}
	return refusal("error", fmt.Sprintf("the command %.60q is not supported", m["cmd"]))
}

func (s *server) absent(rank int) bool { return s.waiting[rank] == nil }

// ended records that a rank's process has ended.
func (s *server) ended(rank int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.gone[rank] = true
	s.ends++
	s.release()
}

// release ends the barrier if every rank is in it, or one never will be.
func (s *server) release() {
	reply := "cmd=barrier_out rc=0"
	if len(s.waiting) < len(s.gone) {
		if s.ends == 0 || len(s.waiting) == 0 {
			return
		}
		lost := bootstrap.NameLost(len(s.gone), func(rank int) bool { return s.gone[rank] }, s.absent)
		if lost == "" {
			return
		}
		reply = refusal(pmi.BarrierFailed, lost)
	}
	for _, conn := range s.waiting {
		go tell(conn, reply) // a rank that does not read holds nobody up
	}
	clear(s.waiting)
}

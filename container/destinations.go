package container

import (
	"time"

	"github.com/harken/harken/internal/failure"
	"github.com/harken/harken/internal/failure/topics"
)

const suffixRule = "a suffix is part of a topic's name, which is 1 to 249 letters, digits, dots, underscores and hyphens"

// checkDestinations finds what is wrong with the topics that a container writes to.
func (s *settings) checkDestinations(p *problems) {
	for _, name := range s.SendsTo {
		p.need(topics.Legal(name), "SendsTo has %q; %s", name, topicNameRule)
	}
	rt := s.ErrorHandler.RetryTopics
	p.need(len(rt.Delays) > 0 || rt.Timeout == 0 && rt.Suffix == "" && !rt.ByIndex && !rt.Unshared && !rt.SameGroup,
		"ErrorHandler.RetryTopics has settings but no Delays, so there are no retry topics; add Delays, or remove the rest")
	p.need(rt.Timeout == 0 || rt.Timeout >= time.Millisecond,
		"ErrorHandler.RetryTopics.Timeout is %v; want at least 1 ms, as in 10 * time.Minute, or 0 for none", rt.Timeout)
	p.need(legalSuffix(rt.Suffix), "ErrorHandler.RetryTopics.Suffix is %q; %s", rt.Suffix, suffixRule)

	dl, _ := (&failure.Plan{Policy: s.ErrorHandler}).DeadLetter()
	p.need(legalSuffix(dl.Suffix), "DeadLetter.Suffix is %q; %s", dl.Suffix, suffixRule)
	p.need(dl.Topic == "" || dl.Suffix == "", "DeadLetter.Topic and DeadLetter.Suffix are both set; keep one")
}

func legalSuffix(suffix string) bool { return topics.Legal("t" + suffix) }

package dropin

import (
	"context"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/change"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/admin"
	"kdir/pkg/jobs/clients"
	"kdir/store/kraft"
)

// ControllerFlag names controllers in the place of --bootstrap-server.
const ControllerFlag = "bootstrap-controller"

// storedByControllers are the entities whose configs the active controller changes on request.
var storedByControllers = map[view.EntityType]kraft.ResourceType{
	view.TopicEntity:      kraft.ResourceTopic,
	view.BrokerEntity:     kraft.ResourceBroker,
	clients.Groups:        kraft.ResourceGroup,
	clients.ClientMetrics: kraft.ResourceClientMetrics,
}

// throughController adapts a job to controllers. They list no topics, groups or quotas,
// so Kafka's tool fails on what needs those.
func (c *configsLine) throughController(job Job, subject clients.Subject, action string) (Job, error) {
	kind, isStored := storedByControllers[c.Type]
	switch {
	case c.Type == clients.BrokerLoggers:
	case action == "describe" && (c.Type == view.BrokerEntity || c.Type == view.TopicEntity && c.named && c.all):
	case action == "alter" && isStored && len(subject.Names) == 1:
		if c.Type != view.BrokerEntity { // whose id has been tidied
			c.Name = subject.Names[0]
		}
		job.Plan, job.Edit = nil, func(ctx context.Context, v *view.View, guard *removal.Guard) (change.Plan, error) {
			return admin.PlanOnController(ctx, v, guard, kind, c.Entity, c.set, c.remove)
		}
	default:
		return job, failure.Invalid("a controller cannot %s these %s; pass --bootstrap-server", action, c.Type)
	}
	return job, nil
}

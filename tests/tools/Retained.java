import java.io.File;
import java.io.IOException;
import org.graalvm.visualvm.lib.jfluid.heap.*;

/** Usage: Retained FILE CLASS. Prints what a root's class retains, by VisualVM's heap library. */
public final class Retained {
    public static void main(String[] arguments) throws IOException {
        Heap heap = HeapFactory.createHeap(new File(arguments[0]));
        Instance root = heap.getInstanceByID(heap.getJavaClassByName(arguments[1]).getJavaClassId());
        System.out.println(root.getRetainedSize() - root.getSize());
    }
}
